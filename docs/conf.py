"""Sphinx settings. The source folder is the repository's root, so that links work there and on the site."""

import os
import tempfile
from functools import partialmethod
from importlib.metadata import version as installed_version

from jupyter_client import AsyncKernelManager

project = "glmdiag"
copyright = "2026, the glmdiag developers"
release = installed_version("glmdiag")

root_doc = "docs/index"
include_patterns = ["docs/*.md", "docs/*.rst", "vignettes/*.md"]
extensions = ["myst_nb", "sphinx.ext.autodoc", "numpydoc"]
default_role = "literal"

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "cache"
nb_execution_timeout = 600
nb_execution_raise_on_error = True
nb_execution_excludepatterns = [
    "language_models.md"
]  # it needs torch and downloads; see `make language-models`
nb_output_stderr = "remove"  # progress bars
if os.name == "posix":  # myst-nb has no setting for this, and kernels warn about unencrypted TCP
    sockets = os.path.join(tempfile.mkdtemp(), "kernel")
    AsyncKernelManager.__init__ = partialmethod(AsyncKernelManager.__init__, transport="ipc", ip=sockets)

autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_mock_imports = ["dask", "distributed", "torch"]  # the site builds without the extras
add_module_names = False
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = "glmdiag"
html_extra_path = ["site/index.html"]
html_static_path = ["site/style.css"]
html_css_files = ["style.css"]
