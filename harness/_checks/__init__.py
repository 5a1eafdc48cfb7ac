"""The conformance suite: does a plugin keep its contract?"""
