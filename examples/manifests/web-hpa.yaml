# Deployments left extensions/v1beta1 in Kubernetes 1.16.
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata:
  name: web
spec:
  scaleTargetRef:
    apiVersion: extensions/v1beta1
    kind: Deployment
    name: web
  maxReplicas: 4
  targetCPUUtilizationPercentage: 50
