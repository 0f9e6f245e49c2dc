# Written by config/generate.sh. Do not edit.
subject: system:serviceaccount:kube-system:karpenter
