"""Prints the guard, the roles and the collector for the chart, each distinct object once. config/generate.sh runs it.

The first document has each pool manager's usual user. Every other one is an object with the added field `usedBy`,
which lists its variants as PROVIDER/SIDE. templates/_objects.tpl picks the variants and fills in the placeholders.

Usage: chart_objects.py COMMAND...    where COMMAND runs machine-preserver
"""

import re
import subprocess
import sys

PROVIDERS = ["gardener", "cluster-api", "karpenter", "nodes"]
MANAGER = "system:serviceaccount:placeholder-home:placeholder-manager"


def manifests(provider: str, *flags: str) -> list[str]:
    """The documents that `manifests --rbac` prints, without the policies' CRD."""
    command = [*sys.argv[1:], "manifests", "--rbac", f"--provider={provider}", *flags]
    command += ["--namespace=placeholder-namespace", "--account-namespace=placeholder-account"]
    command += ["--image=placeholder-image", "--kubelet-dir=/placeholder-kubelet", "--step=placeholder-step"]
    if provider == "cluster-api":
        command.append("--cluster-name=placeholder-cluster")
    text = subprocess.check_output(command, encoding="utf-8")
    # Many of Cluster API's objects differ from the others' only in how their names begin.
    text = re.sub(r"machine-preserver(-placeholder-cluster)?\.placeholder-namespace", "placeholder-prefix", text)
    documents = re.split(r"^---\n", text, flags=re.MULTILINE)[1:]
    return [document for document in documents if "\n  name: preservationpolicies." not in document]


def usual_subject(provider: str) -> str:
    """The pool manager's service account, from the Role that lets the controller look it up. Empty if there is none."""
    for role in manifests(provider, "--cluster=control"):
        name = re.search(r"resourceNames:\s+- (\S+)\s+resources:\s+- serviceaccounts\n", role)
        namespace = re.search(r"\n  namespace: (\S+)", role)
        if name and namespace:
            return f"system:serviceaccount:{namespace[1]}:{name[1]}"
    return ""


def sides(provider: str, *flags: str) -> dict[str, list[str]]:
    control = manifests(provider, *flags, "--cluster=control")
    target = manifests(provider, *flags, "--cluster=target", "--case-namespace=placeholder-cases")
    # Case files in kube-system need stricter objects. Those that differ only in the namespace keep the placeholder.
    system = manifests(provider, *flags, "--cluster=target", "--case-namespace=kube-system")
    general = {document.replace("placeholder-cases", "kube-system"): document for document in target}
    return {"control": control, "target": target, "target-kube-system": [general.get(it, it) for it in system]}


def main() -> None:
    used_by: dict[str, list[str]] = {}
    print("usualSubjects:")
    for provider in PROVIDERS:
        subject = usual_subject(provider)
        print(f'  {provider}: "{subject}"')
        flags = [f"--manager-subject={MANAGER}"] if subject else []
        for side, documents in sides(provider, *flags).items():
            for document in documents:
                used_by.setdefault(document, []).append(f"{provider}/{side}")
    for document, variants in used_by.items():
        print(f"---\nusedBy: [{', '.join(variants)}]\n{document}", end="")


if __name__ == "__main__":
    main()
