"""Hidden Markov models: their emissions as the chain engine's evidence, Baum-Welch, and its starts."""
