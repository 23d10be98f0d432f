"""The parent package of every folder of plugs. `plugstate._config.folders` supplies its children.

It lies outside `plugstate`, so that a plug's logger is not under plugstate's. It is a real package,
so that a process that `multiprocessing` starts can import a plug's function by its name.
"""

import plugstate._config.folders  # noqa: F401
