"""Models of word counts: latent Dirichlet allocation, and a restricted Boltzmann machine."""
