FROM python:3.11-slim-bookworm

ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore PYTHONUNBUFFERED=1

# A layer of their own, so that a change to the code does not install Airflow again.
COPY requirements.txt /src/
RUN pip install -r /src/requirements.txt

COPY pyproject.toml README.md /src/
COPY dq_core /src/dq_core
COPY plugins /src/plugins
RUN pip install --no-deps /src && pip check

COPY docker/airflow-init.sh /opt/dq/
# A new volume takes its owner from the folder that it covers.
RUN chmod -R a+rX /opt/dq && useradd --uid 50000 --create-home airflow && install -d -o airflow -m 700 /opt/airflow
ENV AIRFLOW_HOME=/opt/airflow
USER airflow
WORKDIR /opt/airflow
CMD ["airflow", "version"]
