"""Settings of the site that ``make docs`` builds."""

import daskkernel

project, release = "daskkernel", daskkernel.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
myst_heading_anchors = 3
napoleon_use_ivar = True
autodoc_typehints = "none"
_ROUTING = "get_metadata_routing, set_fit_request, set_partial_fit_request, set_score_request"
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator, BaseException",
    "exclude-members": f"{_ROUTING}, set_callbacks",
}
suppress_warnings = ["ref.ref", "ref.term"]  # inherited docstrings link to scikit-learn's manual
