# The release workflow puts the repository's own name in place of OWNER/REPOSITORY.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: raykueue
spec:
  version: {{ .TagName }}
  homepage: https://github.com/OWNER/REPOSITORY
  shortDescription: Explain and forecast Ray work under Kueue
  description: |
    Says why a Ray job waits, fails or hangs, and when it will start. Shows who
    has which share of a cohort, who used what, and what a change would evict.
    It only reads from the cluster.
  caveats: |
    For shell completion, put the script kubectl_complete-raykueue on your PATH.
    It is in this plugin's folder, under the store folder of krew.
  platforms:
    - selector:
        matchLabels:
          os: linux
          arch: amd64
      {{addURIAndSha "https://github.com/OWNER/REPOSITORY/releases/download/{{ .TagName }}/kubectl-raykueue_{{ slice .TagName 1 }}_linux_amd64.tar.gz" .TagName | indent 6}}
      bin: kubectl-raykueue
    - selector:
        matchLabels:
          os: linux
          arch: arm64
      {{addURIAndSha "https://github.com/OWNER/REPOSITORY/releases/download/{{ .TagName }}/kubectl-raykueue_{{ slice .TagName 1 }}_linux_arm64.tar.gz" .TagName | indent 6}}
      bin: kubectl-raykueue
    - selector:
        matchLabels:
          os: darwin
          arch: amd64
      {{addURIAndSha "https://github.com/OWNER/REPOSITORY/releases/download/{{ .TagName }}/kubectl-raykueue_{{ slice .TagName 1 }}_darwin_amd64.tar.gz" .TagName | indent 6}}
      bin: kubectl-raykueue
    - selector:
        matchLabels:
          os: darwin
          arch: arm64
      {{addURIAndSha "https://github.com/OWNER/REPOSITORY/releases/download/{{ .TagName }}/kubectl-raykueue_{{ slice .TagName 1 }}_darwin_arm64.tar.gz" .TagName | indent 6}}
      bin: kubectl-raykueue
