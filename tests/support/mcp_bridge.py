"""A stdio server that has each line answered by the HTTP server at the address that it is given.

Like the official Python server, it also ends a line at a carriage return.
"""

import os
import sys
import threading
from http.client import HTTPConnection


def answer(line):
    connection = HTTPConnection(sys.argv[1].split("/")[2])
    connection.request("POST", "/", line.encode(), {"x-variables": " ".join(os.environ)})
    response = connection.getresponse()
    if response.status == 500:
        os._exit(3)
    if body := response.read():
        sys.stdout.buffer.write(body + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    sys.stdin.reconfigure(newline=None, encoding="utf-8")
    for line in sys.stdin:
        threading.Thread(target=answer, args=(line,), daemon=True).start()
