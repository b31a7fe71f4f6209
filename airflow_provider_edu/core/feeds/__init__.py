"""Feeds: nightly file loads that are checked before they write and load nothing twice."""
