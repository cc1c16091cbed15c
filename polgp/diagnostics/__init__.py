"""The checks that can warn. Each is a function that gives doubts, whose words are in `messages/`.

`data/` looks at a design before it is fitted, `fit/` at a search and its posterior, and `effects/`
at a fit together with what was asked of it.
"""
