"""Tables of estimates, and the sentences that go with them."""
