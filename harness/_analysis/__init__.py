"""Using kept models, and the analyses of section 6 of the OK-Transformer paper."""
