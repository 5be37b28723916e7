# Usage: tclsh vivado_stand_ins.tcl SCRIPT ARGUMENT...
# Runs a script with stand-ins for Vivado's commands. Those that act are printed, with tabs between their words.
# The environment gives what Vivado would find: BOARD_FILES, PROGRESS and SLACK.

fconfigure stdout -encoding utf-8
proc record {args} {puts [join $args \t]}

foreach command {
    update_ip_catalog create_bd_design create_bd_cell apply_bd_automation connect_bd_net connect_bd_intf_net
    assign_bd_address validate_bd_design save_bd_design generate_target make_wrapper wait_on_run
} {
    interp alias {} $command {} record $command
}
foreach command {get_bd_cells get_bd_pins get_bd_intf_pins get_bd_addr_spaces get_bd_addr_segs get_files get_runs} {
    proc $command {name} {return $name}
}
proc current_project {} {return project}
proc current_fileset {} {return sources}

proc get_board_parts {args} {lsearch -all -inline $::env(BOARD_FILES) [lindex $args end]}

proc get_property {name object} {
    if {[string match *ACT_*FREQMHZ $name]} {return 99.9}
    dict get [list PART_NAME part PROGRESS $::env(PROGRESS) STATS.WNS $::env(SLACK)] $name
}

proc set_property {name value object} {
    if {$name eq "ip_repo_paths"} {set ::repositories $value}
    if {$name eq "-dict"} {
        dict for {key setting} $value {record set_property $object $key $setting}
    } else {
        record set_property $object $name $value
    }
}

proc get_ipdefs {quiet pattern} {
    if {[string match xilinx.com:ip:* $pattern]} {return [string map {* 1.0} $pattern]}
    set found {}
    foreach folder $::repositories {
        foreach path [glob -nocomplain -directory $folder */component.xml] {
            set file [open $path]
            regexp {vendor>([^<]+)<.*library>([^<]+)<[^<]*<spirit:name>([^<]+)<[^<]*<spirit:version>([^<]+)<} \
                [read $file] -> vendor library name version
            close $file
            lappend found $vendor:$library:$name:$version
        }
    }
    lsearch -all -inline $found $pattern
}

proc create_project {args} {set ::project_folder [lindex $args end]}

proc launch_runs {args} {
    record launch_runs {*}$args
    foreach name {system.runs/impl_1/system_wrapper.bit system.gen/sources_1/bd/system/hw_handoff/system.hwh} {
        set path [file join $::project_folder $name]
        file mkdir [file dirname $path]
        close [open $path w]
    }
}

set argv [lassign $argv script]
source $script
