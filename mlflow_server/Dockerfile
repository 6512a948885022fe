FROM python:3.12-slim
RUN pip install --no-cache-dir "mlflow[auth]==3.19.*" psycopg2-binary \
    && useradd --create-home mlflow \
    && install --directory --owner=mlflow /data
COPY serve.py /serve.py
USER mlflow
ENTRYPOINT ["python", "/serve.py"]
