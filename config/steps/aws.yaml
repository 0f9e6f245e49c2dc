# A step for AWS. For each held failure it saves the instance's console log, and takes a snapshot of its root disk. A
# CronJob deletes the snapshots that have expired. Apply this in the namespace of the case files, and add `aws` to
# evidence.steps. See docs/investigating.md.
#
# The pod of any step gets these annotations, each after step.machine-preserver.io/, and empty where unknown:
#   node, machine, provider-id, zone    the failed machine
#   case, capture                       the case file's name, and the failure's time
#   deadline                            the hold's, at that moment
#   upload                              a folder in the store, to which the step needs its own access
#
# This one needs ec2:GetConsoleOutput, DescribeInstances, DescribeSnapshots, CreateSnapshot, CreateTags and DeleteSnapshot,
# and s3:PutObject if the store is in S3. Give them to the service account, or put keys into the Secret named below.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: machine-preserver-aws
automountServiceAccountToken: false
---
apiVersion: v1
kind: PodTemplate
metadata:
  name: aws
template:
  spec:
    restartPolicy: Never
    terminationGracePeriodSeconds: 0
    serviceAccountName: machine-preserver-aws
    securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
    containers:
    - name: main
      image: amazon/aws-cli:2.27.0
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      envFrom: [{secretRef: {name: machine-preserver-aws, optional: true}}]
      env:
      # How long a snapshot outlasts the deadline that the hold had when the machine failed.
      - {name: KEEP_DAYS, value: "14"}
      - {name: HOME, value: /tmp}
      # Without this, the step would fall back to the rights of whichever node it runs on.
      - {name: AWS_EC2_METADATA_DISABLED, value: "true"}
      - name: PROVIDER_ID
        valueFrom: {fieldRef: {fieldPath: "metadata.annotations['step.machine-preserver.io/provider-id']"}}
      - name: CASE
        valueFrom: {fieldRef: {fieldPath: "metadata.annotations['step.machine-preserver.io/case']"}}
      - name: CAPTURE
        valueFrom: {fieldRef: {fieldPath: "metadata.annotations['step.machine-preserver.io/capture']"}}
      - name: DEADLINE
        valueFrom: {fieldRef: {fieldPath: "metadata.annotations['step.machine-preserver.io/deadline']"}}
      - name: UPLOAD
        valueFrom: {fieldRef: {fieldPath: "metadata.annotations['step.machine-preserver.io/upload']"}}
      command:
      - bash
      - -c
      - |
        set -euo pipefail
        # A Node's ID has the zone, and that of a Gardener Machine the region.
        if [[ ! $PROVIDER_ID =~ ^aws:///([a-z]+(-[a-z]+)+-[0-9]+)[-a-z0-9]*/(i-[0-9a-f]+)$ ]]; then
          echo "The machine has no instance on AWS. Its provider ID is: ${PROVIDER_ID@Q}" >&2
          exit 1
        fi
        region=${BASH_REMATCH[1]} instance=${BASH_REMATCH[3]} failed=0
        ec2() { aws ec2 --region "$region" --output text "$@"; }

        # Only a Nitro instance gives its latest output.
        read_console() { ec2 get-console-output --instance-id "$instance" --query Output "$@"; }
        if console=$(read_console --latest || read_console); then
          printf '%s\n' "$console"
          [[ $UPLOAD != s3://* ]] || printf '%s\n' "$console" | aws s3 cp - "$UPLOAD/console.log" || failed=1
        else
          failed=1
        fi

        # A step can run twice, and AWS would then take two snapshots.
        snapshot=$(ec2 describe-snapshots --owner-ids self --query 'Snapshots[].SnapshotId' \
          --filters "Name=tag:machine-preserver.io/case,Values=$CASE" "Name=tag:machine-preserver.io/capture,Values=$CAPTURE")
        if [[ -z $snapshot ]]; then
          describe() { ec2 describe-instances --instance-ids "$instance" --query "Reservations[0].Instances[0].$1"; }
          root=$(describe RootDeviceName)
          volume=$(describe "BlockDeviceMappings[?DeviceName=='$root'].Ebs.VolumeId")
          expires=$(date --utc --date="$DEADLINE + $KEEP_DAYS days" +%FT%TZ)
          tags="{Key=machine-preserver.io/case,Value=$CASE},{Key=machine-preserver.io/capture,Value=$CAPTURE}"
          snapshot=$(ec2 create-snapshot --volume-id "$volume" --description "The root disk of $instance" --query SnapshotId \
            --tag-specifications "ResourceType=snapshot,Tags=[$tags,{Key=machine-preserver.io/expires,Value=$expires}]")
        fi
        echo "The snapshot of the root disk is $snapshot."
        exit "$failed"
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: machine-preserver-aws-snapshots
spec:
  schedule: 17 3 * * *
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      activeDeadlineSeconds: 1800
      template:
        spec:
          restartPolicy: Never
          serviceAccountName: machine-preserver-aws
          securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
          containers:
          - name: main
            image: amazon/aws-cli:2.27.0
            securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
            # Unless the service account's role brings it, set AWS_REGION in this Secret.
            envFrom: [{secretRef: {name: machine-preserver-aws, optional: true}}]
            env:
            - {name: HOME, value: /tmp}
            - {name: AWS_EC2_METADATA_DISABLED, value: "true"}
            command:
            - bash
            - -c
            - |
              set -euo pipefail
              # To keep a snapshot, remove this tag or give it a later time. One that is no time keeps it too.
              key=machine-preserver.io/expires now=$(date --utc +%FT%TZ) failed=0
              all=$(aws ec2 describe-snapshots --owner-ids self --filters "Name=tag-key,Values=$key" --output text \
                --query "Snapshots[].[SnapshotId, Tags[?Key=='$key'] | [0].Value]")
              while read -r snapshot expires; do
                if [[ $expires =~ ^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:]{8}Z$ && $expires < $now ]]; then
                  echo "Deleting $snapshot, which expired at $expires."
                  aws ec2 delete-snapshot --snapshot-id "$snapshot" || failed=1
                fi
              done <<<"$all"
              exit "$failed"
