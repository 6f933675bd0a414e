# In a pod the sandbox leaves the network open, so this is what confines it. It needs a network plugin that enforces it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: runs, namespace: shotclock-runs}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: shotclock}
      ports: [{port: 7410}]
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
        # NodeLocal DNSCache, at its usual address.
        - ipBlock: {cidr: 169.254.20.10/32}
      ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    # The model's API and your git host. Narrow this to a proxy if you have one.
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        # If your pods or nodes have global IPv6 addresses, add their ranges as `except`.
        - ipBlock: {cidr: "2000::/3"}
      ports: [{port: 443}]
