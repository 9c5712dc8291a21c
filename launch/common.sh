# shellcheck shell=bash
# What the launch scripts share. With DRY_RUN=1 they print their command and run nothing.

# Prints the script's opening comment and fails, if it was given fewer than $1 arguments ($2).
need() {
  if (($2 < $1)); then
    sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0" >&2
    exit 2
  fi
}

# Its arguments as one line that a shell reads back as the same words.
quoted() {
  local line
  printf -v line '%q ' "$@"
  echo "${line% }"
}

launch() {
  if [[ "${DRY_RUN:-0}" == 0 ]]; then
    exec "$@"
  fi
  quoted "$@"
}
