"""The chain engine: sums, maxima and draws over paths of states. It sees log-likelihoods, and never what emits them."""
