# shellcheck shell=bash
# Installs Debian packages that are missing. Sourced by the set-up scripts.

as_root() {
  if [[ $EUID -eq 0 ]]; then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo --preserve-env=http_proxy,https_proxy,no_proxy "$@"
  else
    echo "Installing packages needs root or sudo. As root, run: $*" >&2
    return 1
  fi
}

# Prints nothing if the package is not installed.
installed_version() {
  dpkg-query --show --showformat '${db:Status-Status} ${Version}\n' "$1" 2>/dev/null |
    awk '$1 == "installed" && !seen++ { print $2 }' || true
}

apt_update() {
  if ! grep -qsx 'VERSION_CODENAME=bookworm' /etc/os-release; then
    echo "This script installs packages only on Debian 12. Missing here: $*" >&2
    echo "Install their equivalents, then: cmake --preset release && cmake --build build" >&2
    return 1
  fi
  # One broken third-party source should not stop us: the install fails if it matters.
  as_root apt-get update -qq || echo "apt-get update reported errors; carrying on." >&2
}

apt_install() {
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
}

# Usage: need_packages PACKAGE...
need_packages() {
  local package missing=()
  for package in "$@"; do
    [[ -n $(installed_version "$package") ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing ${missing[*]}"
  apt_update "${missing[@]}"
  apt_install "${missing[@]}"
}

# Usage: suite_address CODENAME ORIGIN
# Prints the address from which this machine takes that suite, or nothing.
suite_address() {
  # shellcheck disable=SC2016 # apt expands the field.
  apt-get indextargets --format '$(REPO_URI)' "Codename: $1" 'Component: main' "Origin: $2" |
    sed -n 1p
}

enable_backports() {
  [[ -z $(suite_address bookworm-backports 'Debian Backports') ]] || return 0
  local address list=/etc/apt/sources.list.d/bookworm-backports.list
  address=$(suite_address bookworm Debian)
  if [[ -z $address ]]; then
    echo "No apt source offers Debian 12; add one with bookworm-backports and run this again." >&2
    return 1
  fi
  echo "Adding bookworm-backports in $list"
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $address" \
    "bookworm-backports main" | as_root tee "$list" >/dev/null
  apt_update
}

# Usage: need_backport PACKAGE LEAST_VERSION
need_backport() {
  if dpkg --compare-versions "$(installed_version "$1")" ge "$2"; then return 0; fi
  echo "Installing $1 from bookworm-backports"
  apt_update "$1"
  enable_backports
  apt_install --target-release bookworm-backports "$1"
}
