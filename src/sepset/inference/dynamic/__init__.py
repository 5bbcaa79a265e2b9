"""Dynamic networks as chains, whose emissions the network engine works out."""
