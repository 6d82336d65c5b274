#!/usr/bin/env bash
# install.sh SET...: links each program of these sets in programs.txt into the cache.

# shellcheck source=tests/cluster/common.sh
source "$(dirname "$0")/common.sh"

rows() { grep -v '^#' "$scripts/$1"; }

# link_from FOLDER PROGRAM: links the program of that name, wherever it is in the folder.
# Init scripts and completions have the same name.
link_from() {
  local found
  found=$(find "$1" -name "${2##*/}" \( -type f -o -type l \) -executable \
    -not -path "$1/*share/*" -not -path "$1/etc/*" -print -quit)
  [[ -n $found ]] && ln -sfnr "$found" "$programs/bin/$2"
}

from_path() {
  local program=$1 pattern=$3 found arguments
  IFS=, read -ra arguments <<<"$2"
  found=$(PATH=$PATH:/usr/sbin:/sbin command -v "${program##*/}") || return 1
  [[ $pattern == . ]] || grep -Eq "$pattern" <<<"$("$found" "${arguments[@]}" 2>&1 </dev/null)" || return 1
  ln -sfn "$found" "$programs/bin/$program"
}

from_conda() {
  local program=$1 package=$2 prefix=$programs/conda/${2/=/-} conda
  [[ $package != - ]] || return 1
  if [[ ! -e $prefix/.complete ]]; then
    conda=$(command -v micromamba || command -v mamba || command -v conda) || return 1
    say "installing $package from conda-forge"
    rm -rf "$prefix"
    CONDA_PKGS_DIRS=$MOUNTGUARD_LAB_CACHE/conda-packages CONDA_REGISTER_ENVS=false \
      "$conda" create --yes --prefix "$prefix" --override-channels --channel conda-forge "$package" >>"$log" 2>&1 ||
      return 1
    touch "$prefix/.complete"
  fi
  link_from "$prefix" "$program"
}

# Unpacks the package and the dependencies that this machine lacks. The machine's own package lists
# and installed packages stay as they are, so this needs no root.
from_debian() {
  local program=$1 package=$2 folder=$programs/debian/$2 lists=$programs/debian/.lists missing archive
  local options=(-o "Dir::State::Lists=$lists" -o "Dir::Cache=$lists" -o Debug::NoLocking=1 -o APT::Sandbox::User=root)
  [[ $package != - ]] && command -v apt-get >/dev/null || return 1
  if [[ ! -e $folder/.complete ]]; then
    say "unpacking Debian's $package"
    mkdir -p "$lists/partial" "$folder"
    [[ -n ${lists_are_fresh:-} ]] || apt-get "${options[@]}" update >>"$log" 2>&1 || return 1
    lists_are_fresh=yes
    mapfile -t missing < <(apt-get "${options[@]}" --simulate --no-install-recommends install "$package" 2>>"$log" |
      awk '$1 == "Inst" { print $2 }')
    (cd "$folder" && apt-get "${options[@]}" download "$package" "${missing[@]}") >>"$log" 2>&1 || return 1
    for archive in "$folder"/*.deb; do dpkg-deb --extract "$archive" "$folder" && rm "$archive" || return 1; done
    while read -r library; do
      mkdir -p "$programs/lib" && ln -sf "$library" "$programs/lib/"
    done < <(find "$folder" -name 'lib*.so.*')
    touch "$folder/.complete"
  fi
  link_from "$folder" "$program"
}

from_release() {
  local program=$1 checksum url folder file
  read -r checksum url < <(rows downloads.txt |
    awk -v machine="$(uname -m)" -v wanted=",$program," '$1 == machine && index("," $2 ",", wanted) { print $3, $4 }') ||
    return 1
  folder=$programs/releases/$checksum-${program/\//-}
  [[ $checksum == beside ]] || folder=$programs/releases/$checksum
  file=$folder/download
  if [[ ! -e $folder/.complete ]]; then
    say "downloading $url"
    mkdir -p "$folder"
    curl --fail --location --silent --show-error --output "$file" "$url" 2>>"$log" || return 1
    if [[ $checksum == beside ]]; then checksum=$(curl -fsSL "$url.sha256" 2>>"$log") || return 1; fi
    if [[ $(sha256sum <"$file") != "${checksum:0:64}  -" ]]; then
      rm "$file"
      die "$url does not have the SHA-256 $checksum"
    fi
    case $url in
      *.tar.gz | *.tgz) tar -xzf "$file" -C "$folder" --no-same-owner ;;
      *) install "$file" "$folder/${program##*/}" ;;
    esac || return 1
    rm "$file"
    touch "$folder/.complete"
  fi
  link_from "$folder" "$program"
}

log=$programs/install.log

while read -ru 4 set program version_arguments pattern conda_package debian_package; do
  if [[ " $* " != *" $set "* || -x $programs/bin/$program ]]; then continue; fi
  mkdir -p "$(dirname "$programs/bin/$program")"
  # Two labs may start at once.
  exec 3>"$programs/lock" && flock 3
  from_path "$program" "$version_arguments" "$pattern" ||
    from_conda "$program" "$conda_package" ||
    from_debian "$program" "$debian_package" ||
    from_release "$program" ||
    die "cannot install $program from any source; put it on PATH, or see $log"
done 4< <(rows programs.txt)
