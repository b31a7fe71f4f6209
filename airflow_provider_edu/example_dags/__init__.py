"""Example DAGs. The tests run them and the docs include them."""
