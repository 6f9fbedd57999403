"""Certificates for loopback servers."""

import subprocess


def self_signed(folder):
    """The files of a certificate for 127.0.0.1, which is its own authority, and of its key."""
    certificate, key = folder / "cert.pem", folder / "key.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        ["openssl", *request.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True
    )
    return certificate, key
