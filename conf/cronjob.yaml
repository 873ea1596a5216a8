# Every hour, replays whatever has arrived since the last run.
# It has not been run on Kubernetes. The tests run its arguments.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: relake-orders
spec:
  schedule: "0 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 5
      podFailurePolicy:
        rules:
          - action: FailJob # a wrong job file or a refusal needs a person, not a retry
            onExitCodes: {operator: In, values: [2, 3]}
      template:
        spec:
          restartPolicy: Never
          securityContext: {runAsNonRoot: true}
          containers:
            - name: relake
              image: relake:0.1.0 # built from the Dockerfile, and pushed to your registry
              args:
                - run
                - s3://lake/jobs/orders.yaml
                - --from=last-run
                - --run-id=$(JOB_NAME)
                - --log-format=json
              env:
                - name: JOB_NAME # the same in every retry of one hour's Job
                  valueFrom:
                    fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/job-name']"}
              envFrom:
                - secretRef: {name: relake-orders} # the job file's ${...}, and AWS_*
              resources:
                requests: {cpu: "2", memory: 4Gi}
                limits: {memory: 8Gi}
              securityContext: {allowPrivilegeEscalation: false}
