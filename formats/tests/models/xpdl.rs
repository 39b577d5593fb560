//! What XPDL says in ways of its own.

use insta::assert_snapshot;

use super::{logic, node};
use crate::parse_file;

#[test]
fn an_activity_may_split_and_ids_may_repeat_between_processes() {
    let text = r#"<x:Package xmlns:x="http://www.wfmc.org/2004/XPDL2.0alpha" Name="Sales">
      <x:PackageHeader><x:Description>source: in</x:Description></x:PackageHeader>
      <x:Associations><x:Association Id="n" Source="n" Target="b"/></x:Associations>
      <x:Artifacts><x:Artifact Id="n" ArtifactType="Annotation" TextAnnotation="op: sort&#10;by: x"/></x:Artifacts>
      <x:WorkflowProcesses>
        <x:WorkflowProcess Id="p" Name="First">
          <x:Activities>
            <x:Activity Id="a" Name="orders"><x:Documentation>op: read</x:Documentation>
              <x:TransitionRestrictions><x:TransitionRestriction><x:Split Type="XOR"/></x:TransitionRestriction></x:TransitionRestrictions>
            </x:Activity>
            <x:Activity Id="b" Name="sorted"/>
            <x:Activity Id="e"><x:Event><x:EndEvent/></x:Event></x:Activity>
          </x:Activities>
          <x:Transitions>
            <x:Transition Id="1" From="a" To="e"><x:Condition Type="CONDITION">x = 0</x:Condition></x:Transition>
            <x:Transition Id="2" From="a" To="b"><x:Condition Type="OTHERWISE"/></x:Transition>
          </x:Transitions>
        </x:WorkflowProcess>
        <x:WorkflowProcess Id="q" Name="Second">
          <x:Activities>
            <x:Activity Id="e"><x:Event><x:StartEvent Trigger="Timer"><x:TriggerTimer TimeCycle="0 2 * * *"/></x:StartEvent></x:Event></x:Activity>
            <x:Activity Id="a" Name="Check"><x:Loop LoopType="MultiInstance"><x:LoopMultiInstance MI_Condition="3"/></x:Loop></x:Activity>
          </x:Activities>
          <x:Transitions><x:Transition Id="1" From="e" To="a"/></x:Transitions>
        </x:WorkflowProcess>
      </x:WorkflowProcesses>
    </x:Package>"#;
    let plan = parse_file("plan.xpdl", text).unwrap();
    assert_snapshot!(logic(&plan), @r#"
    orders() read
    filter(orders) filter; where: "(x = 0) is not true"
    sorted(filter) sort; by: x
    Check() placeholder; reason: "it has no operator; add a line such as `op: filter` to its text"
    "#);
    assert_eq!((&*plan.name, plan.schedule.as_deref()), ("Sales", Some("0 2 * * *")));
    assert_eq!(node(&plan, "Check").about.objectives[0].to_string(), "parallelism = 3");
}
