# The Cloud Run job for steps too large for a function. Its build context is worker.zip, unpacked.
FROM python:3.13-slim
WORKDIR /app
COPY requirements.txt .
RUN pip install --no-cache-dir --no-deps -r requirements.txt
COPY dropscore dropscore
ENV PYTHONUNBUFFERED=1
USER nobody
