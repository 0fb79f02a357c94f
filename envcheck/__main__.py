"""``python -m envcheck``.

``-m`` puts the current folder on ``sys.path``, where a project's ``json.py`` or ``typing.py`` would be imported in
place of Python's. So nothing is imported, not even ``__future__``, until that entry is gone: ``os`` and ``sys`` are
loaded already. A bare checkout still runs, because our own package has been found by now.
"""

import os
import sys


def _leave_current_folder() -> None:
    try:
        here = os.path.realpath(os.getcwd())
    except OSError:  # it was deleted, and holds nothing to import
        return
    own = os.path.basename(here) in ("site-packages", "dist-packages", "lib-dynload", "DLLs")
    if own or here == os.path.realpath(os.path.dirname(os.__file__)):
        return  # one of Python's own folders, which must stay
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]


def main() -> int:
    """Also the ``envcheck`` script. Much of a run goes on imports, so Ctrl-C often lands in one."""
    import gc  # built in

    gc.set_threshold(100_000)  # what a check allocates is mostly modules, which are never garbage

    try:
        from . import cli
        from .probes import fork
    except KeyboardInterrupt:
        return 130
    fork.allow()
    status = cli.main()
    gc.freeze()  # spares the collections at exit
    return status


if __name__ == "__main__":
    _leave_current_folder()
    sys.exit(main())
