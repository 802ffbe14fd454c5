"""Settings for `sphinx-build docs build/site`."""

import jaxreg

project, release = "jaxreg", jaxreg.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title = "furo", "jaxreg"
html_show_copyright = html_copy_source = False
default_role = "code"
myst_heading_anchors = 3
autodoc_member_order, autodoc_typehints = "bysource", "none"
napoleon_use_ivar = True
autodoc_default_options = {
    "members": True,
    # scikit-learn writes these onto every estimator.
    "exclude-members": "set_fit_request, set_score_request, set_predict_request",
}
autodoc_inherit_docstrings = False
suppress_warnings = ["misc.highlighting_failure"]  # Pygments knows no CSV
