"""python -I -S hook.py HARNESS [CONFIG]

Python compiles a script at every start, so all the work is in modules, whose bytecode it caches.
"""

import os
import sys

if __name__ == "__main__":
    status = 2  # the one status that blocks the call in every harness
    try:
        sys.path.append(os.path.dirname(os.path.abspath(__file__)))
        from holdgate_hook.main import main  # type: ignore[import-not-found]

        main(*sys.argv[1:3])
        status = 0
    except BaseException as error:
        print(f"Holdgate: the hook is broken ({type(error).__name__}): install it again", file=sys.stderr)
    finally:
        os._exit(status)  # waits for no thread that has outlived its deadline
