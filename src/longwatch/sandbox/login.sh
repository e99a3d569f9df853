# Bash reads this through BASH_ENV. In a login shell, /etc/profile has just replaced PATH.
if shopt -q login_shell; then PATH="$LONGWATCH_PATH:$PATH"; fi
