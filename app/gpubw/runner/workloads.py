"""Which workload each kind of settings asks for."""

from gpubw.model.copy import CopySettings
from gpubw.model.hierarchy import HierarchySettings
from gpubw.model.pipeline import PipelineSettings
from gpubw.model.stream import StreamSettings
from gpubw.runner.request import Settings
from gpubw.workloads.copy.workload import CopyWorkload
from gpubw.workloads.hierarchy.workload import HierarchyWorkload
from gpubw.workloads.pipeline.workload import PipelineWorkload
from gpubw.workloads.protocols import Site, Workload
from gpubw.workloads.stream.workload import StreamWorkload


def plan_workload(settings: Settings, site: Site) -> Workload:
    match settings:
        case StreamSettings():
            return StreamWorkload(settings, site)
        case CopySettings():
            return CopyWorkload(settings, site)
        case PipelineSettings():
            return PipelineWorkload(settings, site)
        case HierarchySettings():
            return HierarchyWorkload(settings, site)
