"""Work that any run with new data needs, done while it waits for a server to start."""

from importlib import import_module

from recsys.compute.parallel import one_blas_thread
from recsys.data.hashing import text_hashes
from recsys.data.vocabulary import as_ids
from tasks.cache import code_fingerprint


def warm_up() -> None:
    from recsys.report.rendering import compile_templates

    code_fingerprint()
    text_hashes(as_ids(["any"]))  # the first kernel makes Numba load most of itself
    for module in ("reading.ratings", "reading.attributes", "report.inspection", "report.page"):
        import_module(f"recsys.{module}")
    with one_blas_thread():  # loads SciPy's BLAS, and looks for the others
        compile_templates()
