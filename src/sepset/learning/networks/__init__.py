"""Networks from tables: `fit`, `update` and `learn`, and checks of what they find."""
