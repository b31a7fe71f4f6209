"""Sphinx's settings."""

import os
import tempfile

from airflow_provider_edu import __version__

# The reference imports Airflow, which would otherwise set up the home of whoever builds this.
os.environ["AIRFLOW_HOME"] = (_home := tempfile.TemporaryDirectory()).name

project = "airflow-provider-edu"
release = __version__
extensions = ["sphinx.ext.autodoc"]
exclude_patterns = ["_build"]
html_theme = "furo"
html_title = project
html_static_path = ["static"]
html_css_files = ["tables.css"]
html_show_copyright = False
autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented"
