#!/bin/sh
# Helm discards a post-renderer's standard error, so messages go to the terminal if there is one.
if (true >/dev/tty) 2>/dev/null; then
  exec 2>/dev/tty
fi
exec kube-hush inject --filename=- "$@"
