-- For psql. Airflow's metadata and the data-quality history each get a database, which only its owner can open.
\getenv metadata_password METADATA_PASSWORD
\getenv history_password HISTORY_PASSWORD

CREATE ROLE airflow LOGIN PASSWORD :'metadata_password';
CREATE DATABASE airflow OWNER airflow;

CREATE ROLE dq_history LOGIN PASSWORD :'history_password';
CREATE DATABASE dq_history OWNER dq_history;

REVOKE ALL ON DATABASE airflow, dq_history FROM PUBLIC;
