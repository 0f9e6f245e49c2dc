# Written by config/generate.sh. Do not edit.
subject: system:serviceaccount:capi-system:capi-manager
