# Written by config/generate.sh. Do not edit.
subject: system:serviceaccount:placeholder-namespace:machine-controller-manager
