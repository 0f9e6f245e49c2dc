# busybox, for each pod's sandbox, the tests' workloads and `kubectl debug`.
FROM scratch
COPY bin /bin
ENV PATH=/bin
CMD ["sleep", "2147483647"]
