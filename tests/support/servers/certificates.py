"""A throw-away certificate authority."""

import ipaddress
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

SIGNS_CERTIFICATES = x509.KeyUsage(
    digital_signature=True,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=True,
    crl_sign=True,
    encipher_only=False,
    decipher_only=False,
)


def write_certificates(folder):
    """Writes NAME.pem and NAME.key for ca, server and client. The server's names 127.0.0.1, and not localhost."""
    ca_key = _issue(folder, "ca", None, [x509.BasicConstraints(ca=True, path_length=0), SIGNS_CERTIFICATES])
    _issue(folder, "server", ca_key, [x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])])
    _issue(folder, "client", ca_key, [])


def _issue(folder, name, ca_key, extensions):
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    signer, now = ca_key or key, datetime.now(UTC)
    builder = x509.CertificateBuilder(
        issuer_name=x509.Name.from_rfc4514_string("CN=dq-core test ca"),
        subject_name=x509.Name.from_rfc4514_string(f"CN=dq-core test {name}"),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=1),
        not_valid_after=now + timedelta(days=7),
    )
    # From Python 3.13, verification insists on both identifiers.
    identifiers = [
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()),
    ]
    for extension in extensions + identifiers:
        builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
    pem = serialization.Encoding.PEM
    (folder / f"{name}.pem").write_bytes(builder.sign(signer, hashes.SHA256()).public_bytes(pem))
    (folder / f"{name}.key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption())
    )
    return key
