# Bash completion for qcore. It asks the command for its commands, options and registered names.
# shellcheck shell=bash

_qcore_registered() {
  "$1" list 2>/dev/null | sed -n "s/,//g; s/^$2  *//p"
}

# The help lists an option's choices after a colon.
_qcore_choices() {
  "$1" "${COMP_WORDS[1]}" --help 2>/dev/null | tr -s '\n ' ' ' |
    sed -nE "s/.* $2 CHOICE [^:]*: (([a-z0-9-]+, )*[a-z0-9-]+).*/\\1/p" | tr -d ,
}

_qcore_values() {
  case $2 in
  --platform) _qcore_registered "$1" Platforms ;;
  --method) _qcore_registered "$1" Methods ;;
  --format) _qcore_registered "$1" Formats ;;
  --decoder) echo auto && _qcore_registered "$1" Decoders ;;
  --backend) echo auto && _qcore_registered "$1" Backends ;;
  --*) [[ $2 != *[^a-z0-9-]* ]] && _qcore_choices "$1" "$2" ;;
  esac
}

# Where it offers nothing, Bash offers files.
_qcore() {
  local program=${1/#\~\//$HOME/} word=$2 option=$3 choices

  # Bash splits --option=value into three words.
  [[ $option == = ]] && option=${COMP_WORDS[COMP_CWORD - 2]}
  if ((COMP_CWORD == 1)); then
    choices="$("$program" --help 2>/dev/null | sed -n 's/^  \([a-z][^ ]*\) .*/\1/p') --help --version"
  elif [[ $word == -* ]]; then
    choices=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null |
      sed -n 's/^  --\[no-\]\([^ ]*\).*/--\1 --no-\1/p; s/^  \(--[^ ]*\).*/\1/p')
  else
    choices=$(_qcore_values "$program" "$option")
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o bashdefault -o default -F _qcore qcore
