"""The part of the contract that needs torch: what an injector's model is given."""
