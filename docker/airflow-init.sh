#!/bin/sh
# Runs before Airflow's components at each start.
set -eu

# Left to itself, the auth manager would make a password up and print it in the log.
(umask 077 && printf '{"admin": "%s"}\n' "$ADMIN_PASSWORD" > "$AIRFLOW_HOME/simple_auth_manager_passwords.json.generated")
exec airflow db migrate
