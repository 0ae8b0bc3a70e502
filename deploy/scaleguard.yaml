# scaleguard for Kubernetes 1.30 and later. Rendered from deploy/chart by scripts/render-manifest.sh.
---
apiVersion: v1
kind: Namespace
metadata:
  name: "scaleguard"
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  namespace: "scaleguard"
  name: scaleguard
  labels:
    app.kubernetes.io/name: scaleguard
    app.kubernetes.io/instance: "scaleguard"
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: scaleguard
      app.kubernetes.io/instance: "scaleguard"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: "scaleguard"
  name: scaleguard
  labels:
    app.kubernetes.io/name: scaleguard
    app.kubernetes.io/instance: "scaleguard"
    app.kubernetes.io/version: "0.1.0"
---
# Empty here, so that rendering is repeatable. The first replica to start fills it.
apiVersion: v1
kind: Secret
metadata:
  namespace: "scaleguard"
  name: scaleguard-tls
  labels:
    app.kubernetes.io/name: scaleguard
    app.kubernetes.io/instance: "scaleguard"
    app.kubernetes.io/version: "0.1.0"
type: Opaque
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: "scaleguard"
  name: scaleguard
  labels:
    app.kubernetes.io/name: scaleguard
    app.kubernetes.io/instance: "scaleguard"
    app.kubernetes.io/version: "0.1.0"
data:
  config.yaml: |
    allowIgnoreAnnotation: true
    allowNamespaceLabel: true
    exemptUsers: []
    mode: enforce
    probe: true
    rules: {}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: scaleguard
  labels:
    app.kubernetes.io/name: scaleguard
    app.kubernetes.io/instance: "scaleguard"
    app.kubernetes.io/version: "0.1.0"
rules:
  # What the rules read.
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, replicasets, daemonsets]
    verbs: [get, list, watch]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [replicationcontrollers, limitranges, resourcequotas, persistentvolumeclaims, namespaces]
    verbs: [get, list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [get, list, watch]
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalers]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list]
  # The selector of a custom target, without the object itself.
  - apiGroups: ["*"]
    resources: ["*/scale"]
    verbs: [get]
  # To recognise the rollback of a StatefulSet or DaemonSet.
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [list]
  # To trace why pods or the metrics server do not start.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  - apiGroups: [""]
    resources: [services]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, create, patch]
  # The probe. A ValidatingAdmissionPolicy confines this to dry runs.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
  # To keep caBundle current.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [scaleguard]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: scaleguard
  labels:
    app.kubernetes.io/name: scaleguard
    app.kubernetes.io/instance: "scaleguard"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: scaleguard
subjects:
  - kind: ServiceAccount
    namespace: "scaleguard"
    name: scaleguard
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: "scaleguard"
  name: scaleguard
  labels:
    app.kubernetes.io/name: scaleguard
    app.kubernetes.io/instance: "scaleguard"
    app.kubernetes.io/version: "0.1.0"
rules:
  # With resourceNames, `create` works only through a server-side apply of that one name.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [scaleguard-tls]
    verbs: [get, update, patch, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: "scaleguard"
  name: scaleguard
  labels:
    app.kubernetes.io/name: scaleguard
    app.kubernetes.io/instance: "scaleguard"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: scaleguard
subjects:
  - kind: ServiceAccount
    namespace: "scaleguard"
    name: scaleguard
---
apiVersion: v1
kind: Service
metadata:
  namespace: "scaleguard"
  name: scaleguard
  labels:
    app.kubernetes.io/name: scaleguard
    app.kubernetes.io/instance: "scaleguard"
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: scaleguard
    app.kubernetes.io/instance: "scaleguard"
  ports:
    - name: https
      port: 10250
      targetPort: https
    - name: metrics
      port: 8080
      targetPort: metrics
---
# Resolves to the ready replicas, so that they agree on which one judges dry runs.
apiVersion: v1
kind: Service
metadata:
  namespace: "scaleguard"
  name: scaleguard-peers
  labels:
    app.kubernetes.io/name: scaleguard
    app.kubernetes.io/instance: "scaleguard"
    app.kubernetes.io/version: "0.1.0"
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: scaleguard
    app.kubernetes.io/instance: "scaleguard"
  ports:
    - name: https
      port: 10250
      targetPort: https
---
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: "scaleguard"
  name: scaleguard
  labels:
    app.kubernetes.io/name: scaleguard
    app.kubernetes.io/instance: "scaleguard"
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: scaleguard
      app.kubernetes.io/instance: "scaleguard"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: scaleguard
        app.kubernetes.io/name: scaleguard
        app.kubernetes.io/version: 0.1.0
      annotations:
        checksum/config: 9e815ba9fd652d8c03ada5b5dda321fe34f3eb88c91ed89ab0bbcba9e67e4136
    spec:
      serviceAccountName: scaleguard
      nodeSelector:
        kubernetes.io/os: linux
      # A preference only: a rule would leave a replica Pending where one node takes workloads.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: scaleguard
              app.kubernetes.io/instance: "scaleguard"
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: scaleguard
          image: "scaleguard:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --config=/etc/scaleguard/config/config.yaml
            - --health-listen=:8080
            - --log-format=text
            - --diagnose-every=60
            - --name=scaleguard
            - --listen=:10250
            - --peers=scaleguard-peers.scaleguard.svc:10250
          ports:
            - name: https
              containerPort: 10250
            - name: metrics
              containerPort: 8080
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 5
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 50m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/scaleguard/config, readOnly: true}
      volumes:
        - name: config
          configMap:
            name: scaleguard
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: scaleguard
  labels:
    app.kubernetes.io/name: scaleguard
    app.kubernetes.io/instance: "scaleguard"
    app.kubernetes.io/version: "0.1.0"
  annotations:
    # Otherwise AKS rewrites each namespaceSelector, and the next server-side apply conflicts with it.
    admissions.enforcer/disabled: "true"
webhooks:
  - name: repair.scaleguard.svc
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    matchPolicy: Equivalent
    failurePolicy: Ignore
    timeoutSeconds: 5
    clientConfig:
      service:
        namespace: "scaleguard"
        name: scaleguard
        port: 10250
        path: /mutate
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","scaleguard"]
        - key: scaleguard/mode
          operator: NotIn
          values: ["off"]
    rules:
      # The API server converts writes in other versions to v2.
      - apiGroups: [autoscaling]
        apiVersions: [v2]
        operations: [CREATE, UPDATE]
        resources: [horizontalpodautoscalers]
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [deployments, statefulsets]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: scaleguard
  labels:
    app.kubernetes.io/name: scaleguard
    app.kubernetes.io/instance: "scaleguard"
    app.kubernetes.io/version: "0.1.0"
  annotations:
    # Otherwise AKS rewrites each namespaceSelector, and the next server-side apply conflicts with it.
    admissions.enforcer/disabled: "true"
webhooks:
  - name: validate.scaleguard.svc
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    matchPolicy: Equivalent
    failurePolicy: Ignore
    timeoutSeconds: 5
    clientConfig:
      service:
        namespace: "scaleguard"
        name: scaleguard
        port: 10250
        path: /validate
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","scaleguard"]
        - key: scaleguard/mode
          operator: NotIn
          values: ["off"]
    rules:
      - apiGroups: [autoscaling]
        apiVersions: [v2]
        operations: [CREATE, UPDATE]
        resources: [horizontalpodautoscalers]
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [deployments, statefulsets, replicasets, daemonsets]
      - apiGroups: [batch]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [jobs, cronjobs]
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [replicationcontrollers]
    matchConditions:
      - name: not-judged-through-its-owner
        expression: |-
          !has(object.metadata.ownerReferences) || !object.metadata.ownerReferences.exists(owner,
            has(owner.controller) && owner.controller && (
              request.kind.kind == 'ReplicaSet' && owner.kind == 'Deployment' && owner.apiVersion.startsWith('apps/') ||
              request.kind.kind == 'Job' && owner.kind == 'CronJob' && owner.apiVersion.startsWith('batch/')))
  - name: pods.scaleguard.svc
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    matchPolicy: Equivalent
    failurePolicy: Ignore
    timeoutSeconds: 5
    clientConfig:
      service:
        namespace: "scaleguard"
        name: scaleguard
        port: 10250
        path: /validate
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","scaleguard"]
        - key: scaleguard/mode
          operator: NotIn
          values: ["off"]
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
    matchConditions:
      - name: not-a-probe
        expression: request.userInfo.username != 'system:serviceaccount:scaleguard:scaleguard'
      # Pods that plainly have their requests never wait for scaleguard. The pattern means "above zero".
      - name: may-lack-requests
        expression: |-
          has(object.spec.resources) || (
            object.spec.containers + (has(object.spec.initContainers)
              ? object.spec.initContainers.filter(c, has(c.restartPolicy) && c.restartPolicy == 'Always') : [])
          ).exists(c, !has(c.resources) || !has(c.resources.requests) || ['cpu', 'memory'].exists(name,
            !(name in c.resources.requests) || !c.resources.requests[name].matches('^[0.]*[1-9]')))
  # Never refuses. A dry run stores nothing, so these are remembered for the objects that follow them.
  - name: dry-runs.scaleguard.svc
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    matchPolicy: Equivalent
    failurePolicy: Ignore
    timeoutSeconds: 5
    clientConfig:
      service:
        namespace: "scaleguard"
        name: scaleguard
        port: 10250
        path: /validate
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","scaleguard"]
        - key: scaleguard/mode
          operator: NotIn
          values: ["off"]
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [limitranges, resourcequotas, persistentvolumeclaims]
      - apiGroups: [policy]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [poddisruptionbudgets]
      - apiGroups: [autoscaling.k8s.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [verticalpodautoscalers]
    matchConditions:
      - name: dry-run
        expression: has(request.dryRun) && request.dryRun
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: scaleguard
  labels:
    app.kubernetes.io/name: scaleguard
    app.kubernetes.io/instance: "scaleguard"
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
  matchConditions:
    - name: from-scaleguard
      expression: request.userInfo.username == 'system:serviceaccount:scaleguard:scaleguard'
  validations:
    - expression: has(request.dryRun) && request.dryRun
      message: scaleguard may create pods only as dry runs
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: scaleguard
  labels:
    app.kubernetes.io/name: scaleguard
    app.kubernetes.io/instance: "scaleguard"
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: scaleguard
  validationActions: [Deny]
