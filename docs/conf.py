project = "skdual"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
html_theme = "furo"
myst_heading_anchors = 3
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
napoleon_use_ivar = True
# scikit-learn generates these, with links into its own manual.
autodoc_default_options = {
    "exclude-members": ", ".join(f"set_{m}_request" for m in ("fit", "score", "split", "transform"))
}
