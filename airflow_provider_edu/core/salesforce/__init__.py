"""Salesforce as a source of rows."""
