"""The search for a network's arcs. docs/architecture.md says how the parts fit.

Every score here is a function f of sets of variables: a node scores f(parents and node) - f(parents).
`counting`, `discrete` and `gaussian` compute f, `cache` keeps it, and the searches read only the cache.
"""
