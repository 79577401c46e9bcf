FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv --without-pip /opt/manyarms \
    && pip --python /opt/manyarms/bin/python install --no-cache-dir -c constraints.txt . \
    && find /opt/manyarms -type d -name tests -prune -exec rm -r {} +

FROM python:3.11-slim
RUN useradd --uid 10001 --no-create-home manyarms && install -d -o manyarms -m 700 /data
COPY --from=build /opt/manyarms /opt/manyarms
ENV PATH=/opt/manyarms/bin:$PATH
USER 10001
# SQLite's file and the admin key are made in the working folder.
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=5s --timeout=3s --start-period=60s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/ready'); assert c.getresponse().status == 200"]
ENTRYPOINT ["manyarms"]
CMD ["serve", "--host", "0.0.0.0"]
