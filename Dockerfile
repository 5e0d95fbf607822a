# Debian, because Temporal's SDK needs glibc.
FROM node:22.20.0-bookworm-slim AS base

FROM base AS build
WORKDIR /opt/pawl
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm run build && npm prune --omit=dev --ignore-scripts

FROM base
# The model's commands see what is installed here. Add your projects' toolchains in an image built on this one.
RUN apt-get update \
  && apt-get install --yes --no-install-recommends bubblewrap ca-certificates curl git git-lfs openssh-client ripgrep \
  && rm -rf /var/lib/apt/lists/* \
  && install -d -o node -g node -m 700 /var/lib/pawl \
  && ln -s /opt/pawl/bin/pawl.js /usr/local/bin/pawl
COPY --from=build /opt/pawl/package.json /opt/pawl/
COPY --from=build /opt/pawl/node_modules /opt/pawl/node_modules
COPY --from=build /opt/pawl/bin /opt/pawl/bin
COPY --from=build /opt/pawl/dist /opt/pawl/dist

# The image's `node` user, by number so that Kubernetes can tell that it is not root.
USER 1000:1000
WORKDIR /home/node
ENV PAWL_HOME=/var/lib/pawl
ENTRYPOINT ["pawl"]
CMD ["worker"]
