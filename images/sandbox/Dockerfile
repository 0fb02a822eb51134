# The default sandbox. The runner is not in it: the bridge mounts that, so any Linux image can serve.
# The bridge embeds this one file and builds it with no context, on engines that have only the legacy builder.
ARG BASE=debian:bookworm-slim
FROM ${BASE}

RUN export DEBIAN_FRONTEND=noninteractive \
 && apt-get update \
 && apt-get install -y --no-install-recommends -o Dpkg::Options::=--force-unsafe-io \
      ca-certificates tzdata \
      chromium-headless-shell fonts-dejavu-core fonts-liberation fonts-noto-cjk fonts-noto-color-emoji \
      python3 python3-pip python3-venv python-is-python3 nodejs npm \
      git curl wget openssh-client rsync netcat-openbsd iproute2 \
      jq poppler-utils sqlite3 ripgrep bc file less make patch procps psmisc tree \
      bzip2 unzip xz-utils zip zstd \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb

# The whole machine is the agent's own, so pip may install system-wide, and git may commit before anyone
# has said who they are.
RUN printf '[global]\nbreak-system-packages = true\nroot-user-action = ignore\ndisable-pip-version-check = true\n' \
      > /etc/pip.conf \
 && git config --system user.name Agent \
 && git config --system user.email agent@sandbox.invalid \
 && git config --system init.defaultBranch main \
 && printf 'StrictHostKeyChecking accept-new\n' > /etc/ssh/ssh_config.d/sandbox.conf

# /root is a volume and outlasts a reset, so what is installed for the user there stays usable.
ENV LANG=C.UTF-8 PATH=/root/.local/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
WORKDIR /root
