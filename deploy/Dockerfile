# Build from the repository's root: docker build -f deploy/Dockerfile -t landaudit .
FROM python:3.11-slim

COPY . /source
# PyPI's torch for Linux brings several GB of CUDA libraries, so take the CPU build first.
RUN pip install --no-cache-dir --index-url https://download.pytorch.org/whl/cpu "$(grep '^torch==' /source/constraints.txt)" \
    && pip install --no-cache-dir --constraint /source/constraints.txt '/source[grib]' \
    && rm -r /source \
    && useradd --create-home --uid 1000 landaudit

USER landaudit
WORKDIR /project
ENTRYPOINT ["landaudit"]
CMD ["serve"]
