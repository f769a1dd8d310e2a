#!/usr/bin/env bash
# Makes a certificate authority, and a key and certificate for each role, in a new folder.
# Any certificate from this authority can run code on the whole cluster.
set -euo pipefail
folder=${1:?usage: make-certificates.sh FOLDER [DAYS]}
days=${2:-365}

umask 077
if [ -e "$folder/ca.key" ]; then
    echo "$folder already holds an authority. Choose a new folder." >&2
    exit 1
fi
mkdir -p "$folder"
cd "$folder"

key() { openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out "$1.key"; }

key ca
openssl req -x509 -new -key ca.key -days "$days" -subj "/CN=daskkernel authority" -out ca.pem \
    -addext "keyUsage=critical,keyCertSign"

for role in scheduler worker client; do
    key "$role"
    openssl req -new -key "$role.key" -subj "/CN=daskkernel $role" |
        openssl x509 -req -CA ca.pem -CAkey ca.key -CAcreateserial -days "$days" -out "$role.pem" \
            -extfile <(printf '%s\n' "basicConstraints=critical,CA:FALSE" \
                "extendedKeyUsage=serverAuth,clientAuth" "authorityKeyIdentifier=keyid")
done
echo "Give each machine ca.pem and its role's two files. Keep ca.key off the cluster."
